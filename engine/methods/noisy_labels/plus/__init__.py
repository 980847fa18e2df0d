"""`jocot_plus`: networks judge the rows that they never trained on, and relabel them."""
