"""The wake-up, and what it reads of a Linux process."""
