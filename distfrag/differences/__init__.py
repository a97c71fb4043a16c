"""What differs between images (Bicego, Grosso and Tistarelli 2005): functions on NumPy arrays."""
