pmcfs-exporter(8)

# NAME

pmcfs-exporter - serve pmcfs's metrics and profiles over HTTP

# SYNOPSIS

*pmcfs-exporter* [*--listen* _address_:_port_] [*--timeout* _seconds_] _directory_

# DESCRIPTION

*pmcfs-exporter* reads the pmcfs that is mounted on _directory_, once for each
request. It needs no privilege, and serves only the files that its user may read.
It can start before pmcfs, and goes on when pmcfs restarts.

It has no TLS and asks for no password. Whoever reaches its port sees every bank's
counts and targets, and the profiles that it was lent.

*GET /metrics*
	*metrics.prom*, for Prometheus. See *pmcfs-metrics*(7).

*GET /debug/pprof/*_bank_
	That bank's *profile.pb.gz*, for *go tool pprof*. _bank_ is a path such as
	*all* or *bank/web*. *web* alone also means *bank/web*, if the root has no
	bank of that name. A query, such as *?seconds=30*, is ignored.

[[ *status*
:< *cause*
|  403
:  The exporter's user may not read the file.
|  404
:  There is no such route or bank.
|  405
:  The method is neither GET nor HEAD.
|  414, 431
:  The request does not fit in 16 KiB.
|  500
:  The read failed, or the file is over 64 MiB. The body has the errno's text.
|  503
:  pmcfs is not mounted, is dead, or did not answer in time.

# OPTIONS

*--listen* _address_:_port_
	A numeric address, such as *0.0.0.0:9774* or *[::1]:9774*. The default is
	*127.0.0.1:9774*. Port 0 takes a free one. It is printed on standard error.

*--timeout* _seconds_
	From 1 to 3600; the default is 8. A client has this long to send a request,
	and then the mount has this long to answer. The client has six times as long
	to take the response.

*-h*, *--help*, *-V*, *--version*
	Print the usage or the version.

# LIMITS

It holds 64 connections, and more wait for their turn. Each route reads two files
at once, so slow profiles delay no scrape, and a hung mount holds four threads at
most. A request with a body is disconnected. The user's quotas in *pmcfs*(5) apply.

# AS A SERVICE

*pmcfs-exporter.service* serves /mnt/pmc as the user *pmcfs-exporter*, with further
arguments from *OPTIONS=* in /etc/default/pmcfs-exporter. It is off until enabled.
After an install from source, run *systemd-sysusers* to make the user. Lend it the
files in pmcfs's configuration:

```
metrics.prom chown root:pmcfs-exporter; chmod 640
bank/web/profile.pb.gz chown root:pmcfs-exporter; chmod 640
```

# SEE ALSO

*pmcfs*(8), *pmcfs-metrics*(7), *pmcfs-sampling*(7)
