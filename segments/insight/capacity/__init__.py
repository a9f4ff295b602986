"""What fills the disks, and how fast."""
