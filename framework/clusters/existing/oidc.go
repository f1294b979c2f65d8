package existing

import (
	_ "k8s.io/client-go/plugin/pkg/client/auth" // oidc, and the advice on what has replaced gcp and azure
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// tokenSaver writes refreshed tokens back, as kubectl does. An issuer may take each
// refresh token only once, so the user would otherwise have to log in again.
type tokenSaver struct{ cluster *cluster }

func (s tokenSaver) Persist(settings map[string]string) error {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	name := c.file.Contexts[c.file.CurrentContext].AuthInfo
	user := c.file.AuthInfos[name]
	user.AuthProvider.Config = settings
	// An error would fail the request, and a file that cannot be written, such as a mounted Secret, is no reason for that.
	file := &clientcmd.ClientConfigLoadingRules{ExplicitPath: user.LocationOfOrigin}
	if err := clientcmd.PersisterForUser(file, name).Persist(settings); err != nil {
		klog.Warningf("the refreshed OIDC tokens were not saved in %s: %v", user.LocationOfOrigin, err)
	}
	return nil
}
