package transport

import (
	"sync"
	"time"
)

// A mailbox carries events and wake-ups from other goroutines to the executor.
// Only a post that finds the executor asleep pays for waking it.
type mailbox struct {
	mu     sync.Mutex
	events []event
	posted bool
	asleep bool
	poller *poller // where the executor sleeps; on bell if nil

	bell  chan struct{}
	timer *time.Timer
	spare []event
}

func (m *mailbox) init() {
	m.bell = make(chan struct{}, 1)
	m.timer = time.NewTimer(time.Hour)
	m.timer.Stop()
}

func (m *mailbox) post(events ...event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events, m.posted = append(m.events, events...), true
	if !m.asleep {
		return
	}
	m.asleep = false
	if m.poller != nil {
		m.poller.interrupt() // Under the lock, so that it cannot follow the poller's close.
	} else {
		ring(m.bell)
	}
}

// ring leaves a signal on a channel of capacity one.
func ring(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

// sleep reports whether the executor may wait, and if so notes where it will.
func (m *mailbox) sleep(p *poller) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.asleep, m.poller = !m.posted, p
	return m.asleep
}

func (m *mailbox) wait(timeout time.Duration) {
	m.timer.Reset(timeout)
	select {
	case <-m.bell:
		m.timer.Stop()
	case <-m.timer.C:
	}
}

func (m *mailbox) take() []event {
	m.mu.Lock()
	defer m.mu.Unlock()
	events := m.events
	m.events, m.spare, m.posted, m.asleep = m.spare, nil, false, false
	return events
}

// deliver applies the events posted so far.
func (m *mailbox) deliver() {
	events := m.take()
	for i := range events {
		events[i].apply()
	}
	m.spare = emptied(events)
}

// abandon closes the connections that were accepted but never announced.
func (m *mailbox) abandon() {
	for _, e := range m.take() {
		if e.kind == eventOpened {
			e.link.close()
		}
	}
}
