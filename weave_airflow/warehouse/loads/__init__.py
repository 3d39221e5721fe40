"""What the load operators ask of a warehouse or a folder. The monitor never imports this."""
