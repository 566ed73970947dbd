"""The models that QuClassi is compared with."""
