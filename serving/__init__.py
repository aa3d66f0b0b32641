"""The HTTP server, the search page and the review page."""
