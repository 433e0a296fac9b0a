"""The papers' protocols, which train without shares, with their settings and defences."""
