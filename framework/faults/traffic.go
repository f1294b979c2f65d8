package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/processes"
)

func (s Spec) validateTraffic() error {
	switch {
	case !isShare(s.FailRate):
		return fmt.Errorf("failRate is %v, but must be above 0 and at most 1", s.FailRate)
	case s.Code != 0 && (s.Code < http.StatusBadRequest || s.Code > 599):
		return fmt.Errorf("code is %d, but must be from 400 to 599", s.Code)
	case s.Code != 0 && s.LoseReply && s.Code < http.StatusInternalServerError:
		return fmt.Errorf("code is %d, but with loseReply must be 500 or more: a server that has taken a write never refuses it", s.Code)
	case s.Code != 0 && s.FailRate == 0 && !s.LoseReply && s.Match == nil:
		return errors.New("code needs a failRate, loseReply or match")
	case s.effects() == 0:
		return errors.New("apiTraffic needs a delay, failRate, loseReply, cutWatches or watchDelay")
	case s.Match == nil:
		return nil
	}
	if err := s.Match.validate(); err != nil {
		return fmt.Errorf("match: %w", err)
	}
	return cmp.Or(s.validateMatchedRequests(), s.validateMatchedWatches())
}

// effects counts the ways in which the fault disturbs traffic.
func (s Spec) effects() int {
	set := []bool{s.Delay != 0, s.failRate() != 0, s.LoseReply, s.CutWatches, s.WatchDelay != 0}
	return len(slices.DeleteFunc(set, func(isSet bool) bool { return !isSet }))
}

// failRate is the share of the picked requests that never reach the server.
func (s Spec) failRate() float64 {
	switch {
	case s.LoseReply:
		return 0
	case s.Code != 0:
		return cmp.Or(s.FailRate, 1)
	}
	return s.FailRate
}

func (s Spec) validateMatchedRequests() error {
	canConflict := slices.Contains([]string{"", "update", "patch", "delete"}, s.Match.Verb)
	switch {
	case s.LoseReply && s.Match.isRead():
		return fmt.Errorf("loseReply is for writes, and a %s is none: fail it with code", s.Match.Verb)
	case s.Code == http.StatusConflict && !canConflict:
		return fmt.Errorf("code is 409, but a %s meets no conflict: only an update, a patch or a delete can", s.Match.Verb)
	case s.Waits() && s.effects() > 1:
		return errors.New("a fault that waits for one request takes only one of delay, failRate or code, loseReply and watchDelay")
	case s.Waits() && s.FailRate != 0 && s.FailRate != 1:
		return fmt.Errorf("failRate is %v, but nth picks one request, of which there is no share", s.FailRate)
	}
	return nil
}

func (s Spec) validateMatchedWatches() error {
	m := s.Match
	_, _, subresource := m.parts()
	switch {
	case !s.CutWatches && s.WatchDelay == 0:
		return nil
	case s.Waits() && s.CutWatches:
		return errors.New("cutWatches acts at once, and cannot wait for a request")
	case s.Waits() && m.isRead():
		return fmt.Errorf("with nth, watchDelay begins at a write, and a %s is none", m.Verb)
	case s.Waits():
		return nil
	case m.Verb != "" && m.Verb != "watch":
		return fmt.Errorf("match has the verb %s, and so picks no watch to cut or delay", m.Verb)
	case m.Name != "" || m.Namespace != "" || subresource != "":
		return errors.New("watches are picked by their resource alone, with no subresource, namespace or name")
	}
	return nil
}

// traffic has what all of a fault's disturbances have in common.
func (a *action) traffic() processes.Traffic {
	match := ptr.Deref(a.Spec.Requests(), Match{})
	return processes.Traffic{Name: string(a.Spec.Type), Replicas: a.onProcess.replicas, Match: match.picks, Nth: ptr.Deref(match.Nth, 0)}
}

func (a *action) disturbTraffic(context.Context) error {
	s, p := a.Spec, a.onProcess
	if p == nil {
		return errNotPlannedHere
	}
	if s.LoseReply {
		lost := a.traffic()
		lost.LoseReply, lost.FailRate, lost.Code = true, s.FailRate, s.Code
		p.disturb(lost)
	}
	if s.LoseReply && s.effects() == 1 {
		return nil
	}
	traffic := a.traffic()
	switch {
	case s.Match == nil:
		traffic.Match = nil // Leases and Events too
	case s.Code == http.StatusConflict:
		traffic.Match = func(r processes.Request) bool { return s.Match.picks(r) && r.Writes() && r.Verb != "create" }
	}
	traffic.Delay, traffic.FailRate, traffic.Code = s.Delay, s.failRate(), s.Code
	traffic.CutWatches, traffic.WatchDelay = s.CutWatches, s.WatchDelay
	p.disturb(traffic)
	return nil
}
