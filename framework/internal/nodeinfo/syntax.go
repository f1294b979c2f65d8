package nodeinfo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ParseTaint reads KEY=VALUE:EFFECT or KEY:EFFECT.
func ParseTaint(text string) (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	switch taint.Effect {
	case corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
		return taint, errors.Join(
			Invalid("taint key", key, validation.IsQualifiedName),
			Invalid("taint value", value, validation.IsValidLabelValue))
	default:
		return taint, fmt.Errorf("taint %q must end in :NoSchedule, :PreferNoSchedule or :NoExecute", text)
	}
}

// CheckLabels returns all that is wrong with the labels that a user wants on simulated nodes.
func CheckLabels(labels map[string]string) error {
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if strings.HasPrefix(key, "plimsoll.dev/") {
			problems = append(problems, fmt.Errorf("label key %q is reserved", key))
		}
		problems = append(problems,
			Invalid("label key", key, validation.IsQualifiedName),
			Invalid("label value", labels[key], validation.IsValidLabelValue))
	}
	return errors.Join(problems...)
}

// Invalid turns the findings of one of Kubernetes' own checks into an error.
func Invalid(what, value string, check func(string) []string) error {
	if reasons := check(value); len(reasons) > 0 {
		return fmt.Errorf("%s %q is not valid: %s", what, value, strings.Join(reasons, "; "))
	}
	return nil
}
