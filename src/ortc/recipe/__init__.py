"""What a picture model wants and gives. `describe.describe` finds it out."""
