"""What is stored, and the migrations from what earlier releases stored. Internal."""
