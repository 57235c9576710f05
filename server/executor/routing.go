package executor

// RoutesChanged follows each batch of changes to Routes.
func (e *Executor) RoutesChanged() {
	if moved := e.Routes.TakeMoved(); len(moved) > 0 {
		for _, hook := range e.Hooks.SlotsMoved {
			hook(moved)
		}
	}
}
