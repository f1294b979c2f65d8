package runner

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	"github.com/plimsoll/plimsoll/scenarios/internal/format"
)

const withheld = "(withheld)"

// secretName matches DB_PASSWORD and apiKey, but not SECRETS_PER_NAMESPACE or TOKEN_COUNT.
var secretName = regexp.MustCompile(`(?i)(pass(word|wd|phrase)?|secret|token|credentials?|key|auth|cert)$|password`)

// urlPassword matches a password in a URL or a connection string, such as postgres://app:hunter2@db.
var urlPassword = regexp.MustCompile(`://[^/@\s]*:[^@\s]+@`)

// publicValues returns the variables that were set from outside, less those that are
// named like a credential, hold a password or end up in a Secret.
func publicValues(plan *format.Scenario) map[string]string {
	if len(plan.Values) == 0 {
		return nil
	}
	values, secrets := maps.Clone(plan.Values), secretTexts(plan)
	for name, value := range values {
		hide := secretName.MatchString(name) && value != "true" && value != "false" || urlPassword.MatchString(value)
		for _, secret := range secrets {
			const shortest = 4 // any shorter is inside a Secret by chance
			hide = hide || secret != "" && value == secret ||
				len(value) >= shortest && strings.Contains(secret, value) || len(secret) >= shortest && strings.Contains(value, secret)
		}
		if hide {
			values[name] = withheld
		}
	}
	return values
}

// secretTexts returns the data of the scenario's Secrets, as written and as decoded.
func secretTexts(plan *format.Scenario) []string {
	var texts []string
	for _, step := range allSteps(plan) {
		var manifests []*format.Object
		switch {
		case step.Apply != nil:
			manifests = step.Apply.Objects
		case step.Patch != nil && step.Patch.Kind == "Secret":
			texts = append(texts, string(step.Patch.Body))
		}
		for _, phase := range step.Phases {
			for _, entry := range phase.Bundle {
				if namespaces := phase.Namespaces(); phase.ReplicasPerNamespace > 0 && len(namespaces) > 0 {
					rendered, _ := entry.Render(namespaces[0], 0) // the phase reports an error
					manifests = append(manifests, rendered...)
				}
			}
		}
		for _, manifest := range manifests {
			if manifest.Kind == "Secret" {
				texts = append(texts, dataOf(manifest.JSON())...)
			}
		}
	}
	return texts
}

func dataOf(secret []byte) (texts []string) {
	var written struct{ Data, StringData map[string]string }
	var decoded struct{ Data map[string][]byte }
	// Both decoders keep what they can read of a malformed Secret.
	_, _ = json.Unmarshal(secret, &written), json.Unmarshal(secret, &decoded)
	for key, value := range written.Data {
		texts = append(texts, value, string(decoded.Data[key]))
	}
	for _, value := range written.StringData {
		texts = append(texts, value)
	}
	return texts
}
