package readiness

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

type secretData map[string][]byte

var secretView = framework.NewView(func(s *corev1.Secret) secretData { return s.Data }, "data")

// onSecret opens the same sources whatever the Secret holds, as a replay sees it without its data.
func (f *fleet) onSecret(change fold.Change[secretData]) {
	name := change.Object().Name
	delete(f.shadowed, name)
	switch c := f.member(name); {
	case c != nil && !c.fromSecret:
		if change.New != nil {
			f.shadowed[name] = true
		}
	case change.New == nil:
		f.leave(name)
	default:
		p, config := f.proberFor(change.New)
		f.joinExternal(name, p, config).fromSecret = true
	}
}

// proberFor gives a nil config, and a prober that says why, for a kubeconfig that cannot be used.
func (f *fleet) proberFor(secret *framework.Object[secretData]) (*prober, *rest.Config) {
	unusable := func(why error) *prober {
		why = fmt.Errorf("the kubeconfig in Secret %s/%s %w", secret.Namespace, secret.Name, why)
		return &prober{env: f.sources.Env(), config: f.config, unusable: why}
	}
	config, err := loadUntrusted(secret.Value.entry(f.config.Secrets.Key))
	if err != nil {
		return unusable(err), nil
	}
	p, err := newProber(f.sources.Env(), config, f.config)
	if err != nil {
		return unusable(errUnusable), nil
	}
	p.fromSecret = true
	return p, config
}

func (d secretData) entry(key string) []byte {
	if key != "" {
		return d[key]
	}
	for _, usual := range []string{"kubeconfig", "value"} {
		if data, ok := d[usual]; ok {
			return data
		}
	}
	if len(d) == 1 {
		for _, data := range d {
			return data
		}
	}
	return nil
}

// errUnusable stands in for the libraries' own errors, which can quote the Secret.
var errUnusable = errors.New("has no current context with a usable server, certificates and user")

// loadUntrusted reads a kubeconfig whose author must not be able to run a program or read a file on this machine.
func loadUntrusted(data []byte) (*rest.Config, error) {
	if len(data) == 0 {
		return nil, errors.New("is missing or empty: check secrets.key")
	}
	kubeconfig, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("cannot be parsed")
	}
	if field := localAccessField(kubeconfig); field != "" {
		return nil, fmt.Errorf("sets %s, but may not run a program or read a local file", field)
	}
	if kubeconfig.CurrentContext == "" && len(kubeconfig.Contexts) == 1 {
		for name := range kubeconfig.Contexts {
			kubeconfig.CurrentContext = name
		}
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errUnusable
	}
	return config, nil
}

// localAccessField names a field that would run a program or read a file, if one is set.
func localAccessField(kubeconfig *clientcmdapi.Config) string {
	for _, cluster := range kubeconfig.Clusters {
		if cluster.CertificateAuthority != "" {
			return "certificate-authority"
		}
	}
	for _, user := range kubeconfig.AuthInfos {
		switch {
		case user.Exec != nil:
			return "exec"
		case user.AuthProvider != nil:
			return "auth-provider"
		case user.TokenFile != "":
			return "tokenFile"
		case user.ClientCertificate != "":
			return "client-certificate"
		case user.ClientKey != "":
			return "client-key"
		}
	}
	return ""
}
