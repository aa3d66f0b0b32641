# How many times will each person see a doctor this year?
# Data: RAND Health Insurance Experiment (Cameron and Trivedi), by way of statsmodels. Public domain.
name: visits
kind: quantity
data: visits.parquet
target: mdvis
thresholds: [1, 2, 5, 10]
group: zper  # One person's years stay on one side of the split.
auxiliary: [notmdvis, mentvis, totadm, drugdol, meddol]  # Known only once the year is over, so never features.
