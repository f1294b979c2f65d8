package objects

import (
	"net"
	"runtime"
	"sync"
)

// batchingConn sends the writes of goroutines that are ready together in one system call. HTTP/2 flushes each
// request by itself, which at a high rate is a fifth of the client's CPU. Nothing waits for more to come.
// It is for requests with no body, as it does not hold a writer back.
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
	if c.queued = append(c.queued, data...); !c.flushing {
		c.flushing = true
		go c.flush()
	}
	return len(data), nil
}

func (c *batchingConn) flush() {
	runtime.Gosched()
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queued) > 0 && c.err == nil {
		batch := c.queued
		c.queued = c.spare[:0]
		c.mu.Unlock()
		_, err := c.Conn.Write(batch)
		if err != nil {
			c.Close() // so that those who wait for a reply learn of it
		}
		c.mu.Lock()
		c.spare, c.err = batch, err
	}
	c.flushing = false
}
