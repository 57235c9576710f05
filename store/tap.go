package store

// Tap hears of a lookup that is about to be made, and returns how many lookups
// later it wants to hear of the next. It must not change the store. It hears
// nothing while a file is loaded.
type Tap func(db *DB, name []byte, access Access) (next int)

// SetTap has tap hear of the first'th lookup from now. With 0 nothing hears of any.
func (s *Store) SetTap(tap Tap, first int) { s.tap, s.tapIn = tap, first }

func (s *Store) callTap(db *DB, name []byte, access Access) {
	if s.tapIn = 1; db.id != scratchID && !s.quiet {
		s.tapIn = s.tap(db, name, access)
	}
}
