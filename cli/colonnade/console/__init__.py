"""The pages on which people oversee the server, and decide at a site. They load nothing from elsewhere."""
