//go:build soak

package local_test

import "testing"

func TestSoakAPICallsAgreeWithTheAuditLog(t *testing.T) { compareWithAuditLog(t, 2, 4000) }
