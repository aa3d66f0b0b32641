"""Tables: reading them as people save them, understanding their cells, and writing answers."""
