"""What parties share to serve HTTP: where they listen, their connections, their people, and metrics."""
