"""All that depends on the processor, one file for each."""
