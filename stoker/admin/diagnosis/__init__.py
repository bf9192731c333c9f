"""Why a job is waiting, and what happens next."""
