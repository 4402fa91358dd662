-- Whose a staged create is, so that other teams are kept out of its locations.
ALTER TABLE staged_location ADD COLUMN namespace {{.Text}};
ALTER TABLE staged_location ADD COLUMN name {{.Text}};
CREATE INDEX staged_location_place ON staged_location (location);
