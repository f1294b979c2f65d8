package kube

import (
	"net"
	"runtime"
	"sync"
)

// batchingConn sends the writes of goroutines that are ready together in one system call. HTTP/2 flushes each
// request by itself, which at a high rate is a fifth of the client's CPU. No write is delayed to wait for another.
// Write never blocks and the queue has no bound, so the type suits only requests that have no body.
type batchingConn struct {
	net.Conn

	mu            sync.Mutex
	queued, spare []byte
	flushing      bool
	err           error
}

func (c *batchingConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	c.queued = append(c.queued, data...)
	if !c.flushing {
		c.flushing = true
		go c.flush()
	}
	return len(data), nil
}

func (c *batchingConn) flush() {
	runtime.Gosched() // lets the other goroutines that are ready add their writes
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queued) > 0 && c.err == nil {
		batch := c.queued
		c.queued = c.spare[:0]
		c.mu.Unlock()
		_, err := c.Conn.Write(batch)
		if err != nil {
			c.Close() // so that the requests which wait for a reply fail too
		}
		c.mu.Lock()
		c.spare, c.err = batch, err
	}
	c.flushing = false
}
