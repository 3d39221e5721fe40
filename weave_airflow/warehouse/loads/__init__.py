"""What the load and allocation operators ask of a warehouse or a folder. The monitor never imports this."""
