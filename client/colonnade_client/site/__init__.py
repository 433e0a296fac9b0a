"""What a site decides and keeps from job to job."""
