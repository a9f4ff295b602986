"""What the Lab's pages share: their forms and their drawings."""
