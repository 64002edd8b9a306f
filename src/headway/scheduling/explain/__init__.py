"""Why a job waits, when it will start, and what listings show. Changes no decision."""
