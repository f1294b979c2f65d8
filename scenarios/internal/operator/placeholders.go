package operator

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Some manifests are run through envsubst when they are installed. ${NAME:=default} is the mark of those.
var (
	defaulted   = regexp.MustCompile(`\$\{[A-Z_][A-Z0-9_]*:=[^}]*\}`)
	placeholder = regexp.MustCompile(`\$\{([A-Z_][A-Z0-9_]*)(:?[=-]([^}]*))?\}`)
)

// fillPlaceholders gives the container's arguments and variables their defaults, and asks for those that have none.
// In a container without the mark, ${NAME} is plain text, as it is to a kubelet.
func (p *process) fillPlaceholders() {
	c := &p.container
	hasMark := func(variable corev1.EnvVar) bool { return defaulted.MatchString(variable.Value) }
	if !slices.ContainsFunc(c.Args, defaulted.MatchString) && !slices.ContainsFunc(c.Env, hasMark) {
		return
	}
	fill := func(match string) string {
		parts := placeholder.FindStringSubmatch(match)
		if parts[2] != "" {
			return strings.Trim(parts[3], `"`)
		}
		p.setAsked(parts[1], "the value of "+match+", which the manifests leave to their installer")
		return reference(parts[1])
	}
	c.Args, c.Env = slices.Clone(c.Args), slices.Clone(c.Env)
	for i := range c.Args {
		c.Args[i] = placeholder.ReplaceAllStringFunc(c.Args[i], fill)
	}
	for i := range c.Env {
		c.Env[i].Value = placeholder.ReplaceAllStringFunc(c.Env[i].Value, fill)
	}
	// A variable that only passes its own placeholder on has been asked for.
	c.Env = slices.DeleteFunc(c.Env, func(variable corev1.EnvVar) bool {
		return p.AskedEnv[variable.Name] != nil && variable.Value == reference(variable.Name)
	})
}
