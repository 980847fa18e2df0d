"""`report.examples`: from each trial's scores by example to the sums that its table needs."""
