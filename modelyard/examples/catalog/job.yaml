# Find an emoji's picture by its Japanese name, and name new pictures. LICENSE has the terms of both.
name: emoji
kind: catalog
data: emoji.parquet
id: id
image: image
text: title
