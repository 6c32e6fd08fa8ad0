# Installing and packaging.

PREFIX ?= /usr/local
LIB_FOLDER ?= lib
ROOT = $(DESTDIR)$(PREFIX)

# SOURCE:MODE:PLACE, with the place below the prefix.
INSTALLED = $(BUILD)/tnsr:755:bin/tnsr $(BUILD)/$(SONAME):644:$(LIB_FOLDER)/$(SONAME) \
    src/lib/tnsr.h:644:include/tnsr.h LICENSE:644:share/doc/tnsr/copyright \
    $(foreach example,$(wildcard examples/*.c examples/*.comp),$(example):644:share/doc/tnsr/$(notdir $(example))) \
    completions/tnsr.bash:644:share/bash-completion/completions/tnsr \
    completions/_tnsr:644:share/zsh/$(ZSH_FOLDER)/_tnsr \
    $(foreach page,$(wildcard man/*),$(page):644:share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page)))
ZSH_FOLDER = $(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)
part = $(word $(1),$(subst :, ,$(2)))

.PHONY: install uninstall dist deb
install: all
	@set -e; $(foreach file,$(INSTALLED),install -Dm $(call part,2,$(file)) $(call part,1,$(file)) '$(ROOT)/$(call part,3,$(file))';)
	@ln -sf $(SONAME) '$(ROOT)/$(LIB_FOLDER)/libtnsr.so'
	@install -d '$(ROOT)/$(LIB_FOLDER)/pkgconfig'
	@printf '%s\n' 'prefix=$(PREFIX)' 'Name: tnsr' 'Description: Tensors in memory, in files and on Vulkan devices' \
	    'Version: $(VERSION)' 'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/$(LIB_FOLDER) -ltnsr' \
	    >'$(ROOT)/$(LIB_FOLDER)/pkgconfig/tnsr.pc'
	@[ -n '$(DESTDIR)' ] || [ "$$(id -u)" != 0 ] || ldconfig
	@echo 'installed under $(ROOT)'

uninstall:
	@rm -f $(foreach file,$(INSTALLED),'$(ROOT)/$(call part,3,$(file))') \
	    '$(ROOT)/$(LIB_FOLDER)/libtnsr.so' '$(ROOT)/$(LIB_FOLDER)/pkgconfig/tnsr.pc'

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=tnsr-$(VERSION)/ -o $(BUILD)/tnsr-$(VERSION).tar.gz HEAD

deb: all
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/tnsr LIB_FOLDER=lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH)
	@scripts/make-deb $(BUILD)/deb $(VERSION)
