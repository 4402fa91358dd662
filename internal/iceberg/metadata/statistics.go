package metadata

import "cmp"

// checkBlobs checks the members that a table's statistics file has, and a partition's has not.
func checkBlobs(file object) error {
	if err := file.read(need("file-footer-size-in-bytes", new(int64))); err != nil {
		return err
	}
	return file.editEach("blob-metadata", func(_ int, blob object) error {
		blob.dropNulls("properties")
		return blob.read(need("type", new(string)), need("snapshot-id", new(int64)), need("sequence-number", new(int64)),
			need("fields", new(array[int32])), may("properties", new(Properties)))
	})
}

func (e *tableEdit) setStatistics(files *list, update object, key string, check func(file object) error) error {
	added, err := bySnapshot.accept(update, key, func(file object) error {
		return cmp.Or(file.read(need("statistics-path", new(string)), need("file-size-in-bytes", new(int64))), check(file))
	})
	if err != nil {
		return err
	}
	*files, e.changed = files.without(among([]int64{added.id})).with(added), true
	return nil
}

func (e *tableEdit) removeStatistics(files *list, update object) error {
	var id int64
	if err := update.read(need("snapshot-id", &id)); err != nil {
		return err
	}
	e.remove(files, among([]int64{id}))
	return nil
}
