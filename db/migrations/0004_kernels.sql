-- A job may carry a user's kernel, with its source.
ALTER TABLE jobs ADD COLUMN kernel BLOB;
-- What a server must be able to run to take its tasks: 0 for the built-in families, 1 for users'
-- kernels, and 2 for those in Triton.
ALTER TABLE jobs ADD COLUMN kernel_level BIGINT NOT NULL DEFAULT 0;

-- How the binary must be launched, where the compiler decides that.
ALTER TABLE compilations ADD COLUMN launch BLOB;
