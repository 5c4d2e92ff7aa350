"""The soak behind hack/chaos. It shares no code with the product, and knows it only by its documentation."""
