"""The models. Each is written for one device; `training` adds the parallelism."""
