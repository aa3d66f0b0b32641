# Which programme is each TV listing? The listings are generated, and all titles and stations are invented:
#   python -m modelyard.components.linker.generated_listings 20000 600 listings.parquet
name: generated-listings
kind: linker
data: listings.parquet
target: master_id
id: record_id
text: [title, summary]
categories: [station]
start: start
end: end
rules: rules.csv
time_budget: 40
