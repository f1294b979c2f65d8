package processes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Source is a value in the cluster, which a scenario then need not hold.
type Source struct {
	Secret    string `json:"secret,omitempty"    doc:"NAMESPACE/NAME of a Secret."`
	ConfigMap string `json:"configMap,omitempty" doc:"NAMESPACE/NAME of a ConfigMap, in place of secret."`
	Key       string `json:"key"                 doc:"The key in its data. Required."`
}

func (s Source) validate() error {
	if (s.Secret == "") == (s.ConfigMap == "") || s.Key == "" {
		return errors.New("needs a key, and either secret or configMap")
	}
	_, err := ParseName(cmp.Or(s.Secret, s.ConfigMap))
	return err
}

// validateSources checks envFrom and filesFrom, apart from their names.
func (s Spec) validateSources() (problems []error) {
	check := func(key string, sources map[string]Source, written map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			if _, twice := written[name]; twice {
				problems = append(problems, fmt.Errorf("%s is in both %s and %[2]sFrom", name, key))
			} else if err := sources[name].validate(); err != nil {
				problems = append(problems, fmt.Errorf("%sFrom: %s %w", key, name, err))
			}
		}
	}
	check("env", s.EnvFrom, s.Env)
	check("files", s.FilesFrom, s.Files)
	return problems
}

// inlined returns the spec with the entries of envFrom and filesFrom moved to env and files. No $(NAME) expands in their values.
func (s Spec) inlined(read func(Source) (string, error)) (Spec, error) {
	var problems []error
	merge := func(written map[string]string, sources map[string]Source) map[string]string {
		all := map[string]string{}
		maps.Copy(all, written)
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			value, err := read(sources[name])
			if err != nil {
				problems = append(problems, fmt.Errorf("reading %s for process %s: %w", name, s.Name, err))
			}
			all[name] = strings.ReplaceAll(value, "$(", "$$(")
		}
		return all
	}
	s.Env, s.EnvFrom = merge(s.Env, s.EnvFrom), nil
	s.Files, s.FilesFrom = merge(s.Files, s.FilesFrom), nil
	return s, errors.Join(problems...)
}

// withSources reads a spec's sources with the run's own rights, as a kubelet would with its own.
func (s *Set) withSources(ctx context.Context, spec Spec) (Spec, error) {
	core, err := corev1client.NewForConfig(s.cluster.Config())
	if err != nil {
		return spec, err
	}
	return spec.inlined(func(source Source) (string, error) {
		values, err := source.values(ctx, core)
		if err != nil {
			return "", err
		}
		value, found := values[source.Key]
		if !found {
			return "", fmt.Errorf("%s has no key %q", cmp.Or(source.Secret, source.ConfigMap), source.Key)
		}
		if source.Secret != "" {
			s.options.Redactor.AddPrivate(source.Key, string(value))
		}
		return string(value), nil
	})
}

func (s Source) values(ctx context.Context, core corev1client.CoreV1Interface) (map[string][]byte, error) {
	name, _ := ParseName(cmp.Or(s.Secret, s.ConfigMap)) // validated
	if s.Secret != "" {
		secret, err := core.Secrets(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	}
	configMap, err := core.ConfigMaps(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	maps.Copy(values, configMap.BinaryData)
	for key, text := range configMap.Data {
		values[key] = []byte(text)
	}
	return values, nil
}
