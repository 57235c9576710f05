package command

import "math/rand/v2"

// Jitter applies ttl-jitter to a key's deadline. The caller must propagate the result.
func (c *Call) Jitter(form TimeForm, key []byte, deadline int64) int64 {
	if len(c.Config.TTLJitter) == 0 {
		return deadline
	}
	return c.shorten(form, key, deadline)
}

// shorten leaves at least a millisecond, so that a write never turns into a delete.
func (c *Call) shorten(form TimeForm, key []byte, deadline int64) int64 {
	if !form.Relative() || deadline <= c.Now() || c.Replayed() {
		return deadline
	}
	for _, rule := range c.Config.TTLJitter {
		if NewPattern(rule.Pattern).Matches(key) {
			ttl := deadline - c.Now()
			share := ttl/100*rule.Percent + ttl%100*rule.Percent/100 // without overflow
			return deadline - rand.Int64N(min(share, ttl-1)+1)
		}
	}
	return deadline
}
