package endpoints

// Peek is [Measurement.Status] without the catch-up. It sends no request, so it may be behind.
func (m *Measurement) Peek() (status Status) {
	if m.loop != nil {
		m.loop.Do(func() { status = m.status() })
	}
	return status
}
