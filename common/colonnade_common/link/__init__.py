"""Authenticated, counted streams of typed messages between two parties."""
