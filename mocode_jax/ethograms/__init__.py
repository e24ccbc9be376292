"""From groups to answers: tables of bouts, files for annotation tools, and tests between cohorts."""
