# Builds glibc's tests against the installed glibc, without building glibc itself.
# Run in a folder that has its source in src/: make -f THIS bin/NAME...
here := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
MAKEFLAGS += --no-builtin-rules
.SECONDARY:

folders = nptl sysdeps/pthread rt sysdeps/unix/sysv/linux sysdeps/unix/sysv/linux/x86 \
	sysdeps/x86_64 stdlib malloc posix signal setjmp debug misc math elf io time
vpath %.c $(folders:%=src/%)
vpath %.cc src/nptl

# Of glibc's internal headers the tests get those that need no others, and a few that are empty.
borrowed = support test-skeleton.c posix sysdeps/x86_64/stackguard-macros.h \
	sysdeps/generic/tst-stack-align.h $(patsubst %,include/%.h,array_length libc-diag intprops \
	libc-pointer-arith scratch_buffer allocate_once dso_handle)
empty = config sysdep stackinfo shlib-compat pthreadP pthreaddef internal-signals thread_pointer \
	elf/dl-tunables
include:
	mkdir -p bin obj $@.part/elf
	ln -sf $(borrowed:%=../src/%) $@.part
	touch $(empty:%=$@.part/%.h)
	mv $@.part $@

flags = -w -O1 -pthread -fno-builtin -I$(here)stand_ins -Iinclude -include prelude.h \
	$(patsubst %,-idirafter src/%,support sysdeps/pthread nptl sysdeps/unix/sysv/linux .) \
	-DOBJPFX='"$(CURDIR)/bin/"' $(more)

support = check support_test_main $(filter-out tst-% test-% %-container links-dso% resolv% %_main \
	support_format_% check_% %time64,$(basename $(notdir $(wildcard src/support/*.c))))
obj/%.o: src/support/%.c | include
	$(CC) $(flags) -include limits.h -include stdlib.h -DDEFAULT_STACK_PERMS=0 -DPF_X=1 \
		-fexceptions -fPIC -c $< -o $@
obj/support_paths.o: private more = -DOBJDIR_ELF_LDSO_PATH='"/lib64/ld-linux-x86-64.so.2"' \
	$(foreach d,SRC OBJ INST LIB BIN SBIN SLIB ROOTSBIN COMPLOCALE,-D$dDIR_PATH='"$(CURDIR)"')
obj/support.a: $(support:%=obj/%.o)
	ar rcs $@ $^

bin/parked.so: $(here)parked.c | include
	$(CC) -O2 -D_GNU_SOURCE -shared -fPIC -pthread $< -o $@
bin/%.so: %.c | obj/support.a
	$(CC) $(flags) -shared -fPIC -Wl,-soname,$(@F) $< -o $@
bin/%: %.c | obj/support.a
	$(CC) $(flags) -rdynamic $< -Wl,--no-as-needed $(libraries) obj/support.a -lm -o $@
bin/%: %.cc | obj/support.a
	$(CXX) $(flags) $< obj/support.a -o $@

bin/tst-cancelx% bin/tst-cleanupx% bin/tst-oncex%: private more = -fexceptions
bin/tst-oncey%: private more = -fno-exceptions -fno-asynchronous-unwind-tables
bin/tst-read-chk-cancel: private more = -D_FORTIFY_SOURCE=2
bin/tst-cancel4 bin/tst-cancel5 bin/tst-cancel4_1 bin/tst-cancel4_2: private more = -fno-exceptions
bin/tst-execstack: bin/tst-execstack-mod.so
bin/tst-tls3 bin/tst-tls3-malloc: bin/tst-tls3mod.so
bin/tst-pt-tls4: bin/tst-tls4moda.so bin/tst-tls4modb.so
$(foreach t,atfork2 atfork3 atfork4 create1 join7 fini1,$(eval bin/tst-$t: bin/tst-$tmod.so))
bin/tst-fini1: private libraries = bin/tst-fini1mod.so
