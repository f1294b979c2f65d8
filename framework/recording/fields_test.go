package recording

import "testing"

func TestADifferenceForThePageHidesWhatMayBeSecret(t *testing.T) {
	before := fields{"spec.containers[web].env[KEY].value": "old", "spec.replicas": "1"}
	after := fields{"spec.containers[web].env[KEY].value": "new", "spec.replicas": "2"}
	for discreet, want := range map[bool]string{
		true:  "spec.replicas: 1 → 2; spec.containers[web].env[KEY].value changed",
		false: "spec.replicas: 1 → 2; spec.containers[web].env[KEY].value: old → new",
	} {
		if got := after.since(before, discreet); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
