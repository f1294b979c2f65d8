package redact

import (
	"encoding/base64"

	"k8s.io/client-go/rest"
)

// AddConfig learns the credentials of a client's configuration, which a command gets in its kubeconfig.
func (r *Redactor) AddConfig(config *rest.Config) {
	if config == nil {
		return
	}
	r.Add(config.BearerToken, config.Password, string(config.KeyData))
	r.AddNamed("host", config.Host)
	if config.Password != "" {
		r.Add(base64.StdEncoding.EncodeToString([]byte(config.Username + ":" + config.Password)))
	}
	if config.AuthProvider != nil {
		for name, value := range config.AuthProvider.Config {
			r.AddNamed(name, value)
		}
	}
	if config.ExecProvider != nil {
		for _, variable := range config.ExecProvider.Env {
			r.AddNamed(variable.Name, variable.Value)
		}
		r.AddCommand(config.ExecProvider.Args)
	}
}
