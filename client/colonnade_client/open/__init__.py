"""A client's side of the open protocols. A module here is named after its model's folder."""
