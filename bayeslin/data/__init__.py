"""From files, frames and arrays to the encoded rows that every model reads."""
