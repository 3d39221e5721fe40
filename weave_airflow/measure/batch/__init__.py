"""Works out which rows a run delivered, and measures those."""
