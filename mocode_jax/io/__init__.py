"""Files: a reader for each format, which gives tables; and safe writing to disks and buckets."""
