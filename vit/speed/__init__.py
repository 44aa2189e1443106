"""What `vit.accelerate` does to a model, and the precision in which the commands run it."""
