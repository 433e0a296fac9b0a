"""The server: it holds the labels and the head of the model, and leads each job."""
